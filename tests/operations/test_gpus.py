"""Tests of how the stack chooses vLLM's settings from the GPUs that `nvidia-smi` lists."""

import json
import os
import subprocess

import pytest
from support import ROOT, put_on_the_path

from metaharness.errors import UserError
from metaharness.operations.gpus import _MODELS, plan

H100 = "NVIDIA H100 80GB HBM3, 81559, 580.95.05, 9.0\n"
A100 = "NVIDIA A100-SXM4-40GB, 40960, 550.163.01, 8.0\n"
L4 = "NVIDIA L4, 23034, 580.95.05, 8.9\n"


@pytest.fixture
def servers(user):
    """Return a function that runs `metaharness servers` as if `nvidia-smi` had printed `listing`."""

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


@pytest.mark.fast
def test_two_models_are_split_over_as_many_cards_as_the_larger_needs(monkeypatch):
    monkeypatch.setenv("STACK_GPUS", L4 * 4)
    assert plan(["gpt-oss-20b", "embeddings"]).tensor_parallel == 1
    assert plan(["gpt-oss-20b", "gpt-oss-120b"]).tensor_parallel == 4


@pytest.mark.fast
def test_a_line_that_describes_no_gpu_is_quoted_in_the_error(monkeypatch):
    monkeypatch.setenv("STACK_GPUS", "No devices were found\n")
    with pytest.raises(UserError, match="prints 'No devices were found'"):
        plan(["gpt-oss-20b"])


@pytest.mark.fast
def test_the_memory_shares_are_those_of_the_compose_file():
    compose = (ROOT / "docker-compose.yml").read_text()
    for model, needs in _MODELS.items():
        _, _, after_the_name = compose.partition(f"openai/{model} ")
        service, _, _ = after_the_name.partition("\n\n")
        assert f"--gpu-memory-utilization {needs.memory_share}" in service


def test_doctor_reads_the_host_s_own_nvidia_smi(user):
    put_on_the_path("nvidia-smi", f"printf '{A100}'")
    findings = json.loads(user("doctor", "model=gpt-oss-120b", f"model.base_url={user.server.url}/v1", "--json").out)
    [gpu] = [finding for finding in findings if finding["check"] == "GPU"]
    assert gpu["status"] == "ok"
    assert "A100" in gpu["detail"]
    assert "driver 550" in gpu["detail"]


def test_the_stack_says_that_it_needs_linux():
    put_on_the_path("uname", "echo Darwin")
    done = subprocess.run([ROOT / "scripts/stack", "search"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "needs Linux" in done.stderr
