"""k8s/ against a real API server on loopback. No node joins it, so no pod ever starts."""

import os
import subprocess

import pytest
import typer
import yaml
from kustomize import K8S, TOOLS, built, expanded
from loopback import free_port
from processes import listens, started, wait_until

from shardline.cli.common import NOT_BLESSED
from shardline.cli.main import app
from shardline.clusters import RUNS_KEPT
from shardline.components.base.container_image import image_name
from shardline.core.errors import InputError
from shardline.core.parallel.signals import STOP_SECONDS
from shardline.core.settings.loading import load_settings, settings_from_text
from shardline.tools.model.server.running import FINISH_SECONDS

FOLDERS = sorted(path.parent.name for path in K8S.glob("*/kustomization.yaml"))


def parsed_arguments(container, config):
    """What the container's Shardline command makes of its arguments."""
    arguments = expanded(container["args"], config["data"])
    _, name = container["command"]
    return typer.main.get_command(app).commands[name].make_context(name, arguments).params


def tool_command(program, flags):
    return [TOOLS / program, *(f"--{name}={value}" for name, value in flags.items())]


def etcd_command(home, address):
    flags = {
        "data-dir": home / "etcd",
        "listen-client-urls": address,
        "advertise-client-urls": address,
        "listen-peer-urls": f"http://127.0.0.1:{free_port()}",
        "log-level": "error",
    }
    return tool_command("etcd", flags)


def api_server_command(home, port, etcd_address):
    flags = {
        "etcd-servers": etcd_address,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": home,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",
        "service-account-issuer": "https://localhost",
        "service-account-key-file": home / "key",
        "service-account-signing-key-file": home / "key",
        "token-auth-file": home / "tokens",
        "authorization-mode": "RBAC",
    }
    return tool_command("kube-apiserver", flags)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Calls kubectl on an API server of its own, which has the namespaces that k8s/ names."""
    home = tmp_path_factory.mktemp("kubernetes")
    (home / "tokens").write_text("test,test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", home / "key", "2048"], check=True)
    etcd_address = f"http://127.0.0.1:{free_port()}"
    port = free_port()
    client = {
        "kubeconfig": os.devnull,
        "cache-dir": home / "cache",
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": home / "apiserver.crt",
        "token": "test",
    }

    def call(*arguments, text=None):
        command = [*tool_command("kubectl", client), *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    with started(*etcd_command(home, etcd_address)), started(*api_server_command(home, port, etcd_address)) as process:
        wait_until(lambda: listens(port) and call("get", "--raw=/readyz").returncode == 0, process)
        for namespace in ("kubeflow", "my-profile"):
            assert call("create", "namespace", namespace).returncode == 0
            assert call("label", "namespace", namespace, "pod-security.kubernetes.io/warn=baseline").returncode == 0
        yield call


def dry_run(kubectl, text):
    return kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-", text=text)


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_server_accepts(kubectl, folder):
    text = built(folder)
    done = dry_run(kubectl, text)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(server dry run)") == len(list(yaml.safe_load_all(text)))


@pytest.mark.parametrize("folder", ["multi-host", "cronjob"])
def test_the_server_would_refuse_a_faulty_job(kubectl, folder):
    done = dry_run(kubectl, built(folder).replace("restartPolicy: Never", "restartPolicy: Always"))
    assert done.returncode
    assert "restartPolicy" in done.stderr


def test_the_pipelines_account_may_do_little(kubectl):
    accounts = (K8S / "base/accounts.yaml").read_text()
    assert kubectl("apply", "--namespace=kubeflow", "--filename=-", text=accounts).returncode == 0

    def may(*action):
        account = "--as=system:serviceaccount:kubeflow:shardline"
        return kubectl("auth", "can-i", "--namespace=kubeflow", account, *action).stdout.strip()

    assert may("get", "configmaps/kfp-launcher") == "yes"
    assert [may("get", "secrets/mysql-secret"), may("list", "secrets"), may("create", "pods")] == 3 * ["no"]


def test_the_multi_user_overlay_puts_the_account_and_the_claim_in_the_profile():
    parts = list(yaml.safe_load_all(built("multi-user")))
    assert {part["metadata"]["namespace"] for part in parts} == {"my-profile"}
    named = {part["kind"]: part for part in parts if part["metadata"]["name"] == "shardline"}
    assert {"ServiceAccount", "PersistentVolumeClaim"} <= set(named)
    assert named["RoleBinding"]["subjects"][0]["namespace"] == "my-profile"


def test_the_jobs_agree_with_the_package():
    [job] = [part for part in yaml.safe_load_all(built("multi-host")) if part["kind"] == "Job"]
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert len(container["env"][0]["value"].split(",")) == job["spec"]["completions"] == job["spec"]["parallelism"]
    target = load_settings(K8S / "multi-host/settings.yaml").train.accelerator
    assert container["image"] == image_name("registry.example.com/shardline", target)
    assert image_name("registry.example.com/shardline") in built("shared-volume")


def test_the_cronjob_runs_alone_and_retries_only_what_may_go_better():
    _, cronjob = yaml.safe_load_all(built("cronjob"))
    job = cronjob["spec"]["jobTemplate"]["spec"]
    preempted, hopeless = job["podFailurePolicy"]["rules"]
    assert (cronjob["spec"]["concurrencyPolicy"], job["podReplacementPolicy"]) == ("Forbid", "Failed")
    assert (preempted["action"], preempted["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    assert (hopeless["action"], hopeless["onExitCodes"]["values"]) == ("FailJob", [InputError.exit_status, NOT_BLESSED])
    assert job["template"]["spec"]["terminationGracePeriodSeconds"] > STOP_SECONDS


@pytest.mark.parametrize(
    ("folder", "place", "mounts"),
    [("cronjob", "/mnt/shardline", ["/mnt/shardline"]), ("cronjob-gke", "gs://my-bucket", [])],
)
def test_the_cronjob_gives_run_its_places_and_a_retention(folder, place, mounts):
    config, cronjob = yaml.safe_load_all(built(folder))
    pod = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    given = parsed_arguments(container, config)
    assert (given["data"], given["root"]) == ([f"{place}/data"], f"{place}/root")
    settings_folder, settings_file = os.path.split(given["config"])
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == [settings_folder, *mounts]
    assert settings_from_text(config["data"][settings_file], folder).retention.runs == RUNS_KEPT
    assert container["envFrom"][0]["configMapRef"] == pod["volumes"][0]["configMap"]
    assert container["image"] == image_name("registry.example.com/shardline")


def test_the_server_overlay_runs_serve_on_the_port_that_is_probed_and_offered():
    parts = {part["kind"]: part for part in yaml.safe_load_all(built("server"))}
    pod = parts["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    given = parsed_arguments(container, parts["ConfigMap"])
    assert (given["model"], given["host"]) == ("/mnt/shardline/root/serving/model", "0.0.0.0")
    assert container["ports"] == [{"name": "http", "containerPort": given["port"]}]
    assert parts["Service"]["spec"]["ports"] == [{"name": "http", "port": given["port"]}]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"] == {"path": "/health", "port": "http"}
    _, pause = container["lifecycle"]["preStop"]["exec"]["command"]
    assert pod["terminationGracePeriodSeconds"] > int(pause) + FINISH_SECONDS
    assert container["image"] == image_name("registry.example.com/shardline")


def test_the_servers_policy_admits_only_its_own_and_labelled_namespaces():
    parts = {part["kind"]: part for part in yaml.safe_load_all(built("server"))}
    policy = parts["NetworkPolicy"]["spec"]
    pod = parts["Deployment"]["spec"]["template"]
    assert parts["NetworkPolicy"]["metadata"]["namespace"] == parts["Deployment"]["metadata"]["namespace"]
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    [rule] = policy["ingress"]
    assert rule["ports"] == [{"port": port["name"]} for port in pod["spec"]["containers"][0]["ports"]]
    assert rule["from"] == [{"podSelector": {}}, {"namespaceSelector": {"matchLabels": {"shardline-client": "true"}}}]
