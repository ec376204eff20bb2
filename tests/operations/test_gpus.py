"""What the stack makes of `nvidia-smi`'s answer."""

import json
import os
import subprocess

import pytest
from support import ROOT, put_on_the_path

from metaharness.operations.gpus import _MODELS

H100 = "NVIDIA H100 80GB HBM3, 81559, 580.95.05, 9.0\n"
A100 = "NVIDIA A100-SXM4-40GB, 40960, 550.163.01, 8.0\n"
L4 = "NVIDIA L4, 23034, 580.95.05, 8.9\n"


@pytest.fixture
def servers(user):
    def servers(listing, model, **variables):
        urls = {"GPT_OSS_120B_URL": "http://gpt-oss-120b:8000/v1", "GPT_OSS_20B_URL": "http://gpt-oss-20b:8000/v1"}
        os.environ.update(urls, STACK_GPUS=listing, **variables)
        return user("servers", "search", f"model={model}")

    return servers


@pytest.mark.parametrize(
    ("listing", "model", "variables", "cards", "compatibility"),
    [
        (H100, "gpt-oss-120b", {}, 1, 0),
        (H100 * 8, "gpt-oss-120b", {"REPLICAS": "8"}, 1, 0),
        (A100 * 2, "gpt-oss-120b", {}, 2, 1),
        (L4 * 4, "gpt-oss-120b", {}, 4, 0),
        (L4, "gpt-oss-20b", {}, 1, 0),
        (L4, "gpt-oss-120b", {"TENSOR_PARALLEL": "1"}, 1, 0),
        ("NVIDIA GB10, [N/A], 580.95.05, 12.1", "gpt-oss-120b", {}, 1, 0),
    ],
)
def test_the_model_gets_the_fewest_cards_that_hold_it(servers, listing, model, variables, cards, compatibility):
    expected = [model, f"STACK_TENSOR_PARALLEL={cards}", f"STACK_CUDA_COMPATIBILITY={compatibility}"]
    assert servers(listing, model, **variables).out.split() == expected


@pytest.mark.parametrize(
    ("listing", "variables", "cause"),
    [
        ("", {}, "finds no GPU"),
        (A100, {}, "does not fit 1 x NVIDIA A100-SXM4-40GB (40 GiB)"),
        (A100 * 2, {"REPLICAS": "2"}, "does not fit 2 x"),
        (H100, {"REPLICAS": "two"}, "REPLICAS=two is not a count"),
        (H100.replace("580.", "525."), {}, "driver is 525"),
        ("NVIDIA GeForce RTX 4090, 24564, 570.86.10, 8.9\n" * 4, {}, "driver is 570"),
        ("Tesla V100-SXM2-32GB, 32768, 580.95.05, 7.0\n" * 4, {}, "Ampere"),
    ],
)
def test_what_cannot_run_is_refused_before_any_download(servers, listing, variables, cause):
    assert cause in servers(listing, "gpt-oss-120b", **variables).mistake


def test_the_memory_shares_are_those_of_the_compose_file():
    compose = (ROOT / "docker-compose.yml").read_text()
    for model, needs in _MODELS.items():
        service = compose.partition(f"openai/{model} ")[2].partition("\n\n")[0]
        assert f"--gpu-memory-utilization {needs.memory_share}" in service


def test_doctor_reads_the_host_s_own_nvidia_smi(user):
    put_on_the_path("nvidia-smi", f"printf '{A100}'")
    findings = json.loads(user("doctor", "model=gpt-oss-120b", f"model.base_url={user.server.url}/v1", "--json").out)
    [gpu] = [finding for finding in findings if finding["check"] == "GPU"]
    assert (gpu["status"], "A100" in gpu["detail"], "driver 550" in gpu["detail"]) == ("ok", True, True)


def test_the_stack_says_that_it_needs_linux():
    put_on_the_path("uname", "echo Darwin")
    done = subprocess.run([ROOT / "scripts/stack", "search"], capture_output=True, text=True)
    assert (done.returncode, "needs Linux" in done.stderr) == (2, True)
