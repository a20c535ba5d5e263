"""A relay on loopback that breaks connections, or speaks TLS."""

import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Link(socketserver.ThreadingTCPServer):
    daemon_threads = True
    breaks_after = float("inf")  # bytes of one connection, in either direction
    broken_handshakes = 0  # still to come
    tls = None
    carried = 0
    breaks = 0

    def finish_request(self, client, _):
        if self.broken_handshakes:
            self.broken_handshakes -= 1
            client.recv(2**16)
            return
        with suppress(OSError), socket.create_connection(self.target) as server:
            near = self.tls.wrap_socket(client, server_side=True) if self.tls else client
            with near:
                self._relay(near, server)

    def _relay(self, client, server):
        carried = 0
        while carried < self.breaks_after:
            for source in select.select([client, server], [], [])[0]:
                block = source.recv(2**16)
                if not block:
                    return
                carried += len(block)
                self.carried += len(block)
                (server if source is client else client).sendall(block)
        self.breaks += 1
        if self.tls:
            os.write(client.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))  # a record that does not decrypt


@contextmanager
def poor_link(address, certificate=None):
    """A link to the server at `address`. With a path as `certificate`, it speaks TLS and writes its own there."""
    with Link(("127.0.0.1", 0), None) as link:
        link.target = "127.0.0.1", urlsplit(address).port
        link.address = f"{'https' if certificate else 'http'}://127.0.0.1:{link.server_address[1]}"
        if certificate:
            key = certificate.with_suffix(".key")
            command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
            link.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            link.tls.load_cert_chain(certificate, key)
        threading.Thread(target=link.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield link
        finally:
            link.shutdown()
