import pickle

import pytest

from shardline.core.errors import bad_input, without_credentials


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://me:secret@host:554/1: no", "rtsp://***@host:554/1: no"),
        ("ftp://me@example.com:se@c/r#et@host/a", "ftp://***@host/a"),
        ("ftp://me:top secret@host/a: no", "ftp://***@host/a: no"),
        ("https://secret@host and http://:secret@[::1]:80", "https://***@host and http://***@[::1]:80"),
        ("--host: 'me:secret@host:80' is no address", "--host: '***@host:80' is no address"),
        ("https://host/a.h5?token=secret&b=c: no", "https://host/a.h5?***: no"),
        ("(rtsp://host/user=me&password=secret)", "(rtsp://host/user=***)"),
        ("http://me:secret@host/a: nonnumeric port: 'secret@host'", "http://***@host/a: nonnumeric port: '***@host'"),
        ("s3://KEY:sec/ret@bucket: 'KEY:sec' is no bucket", "s3://***@bucket: '***' is no bucket"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert without_credentials(text) == shown
    assert without_credentials(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "gs://bucket/day=1/what?/logo@2x.png: there is no such file",
        "gs://bucket: trainer@project.example may not read it",
        "http://localhost:8080: me@example.com has no access",
        "Give one such as AWS_ENDPOINT_URL=http://minio:9000.",
        "shardline:0.2.0@sha256:0123 and /photos/10:30@home.jpg",
    ],
)
def test_other_text_stays(text):
    assert without_credentials(text) == text


def test_an_error_keeps_no_credentials():
    error = bad_input("ftp://me:secret@host/data", "it is not supported", "Copy it.")
    assert b"secret" not in pickle.dumps(error)
    assert str(pickle.loads(pickle.dumps(error))) == "ftp://***@host/data: it is not supported. Copy it."
