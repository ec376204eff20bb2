# What a harness or a proposer may use. It holds no data, grader or key; the host copies its own code in at each start.
FROM python:3.12-slim-bookworm AS sandbox
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore UV_NO_CACHE=1 UV_SYSTEM_PYTHON=1
RUN apt-get update && apt-get install -y --no-install-recommends git jq libseccomp2 && rm -rf /var/lib/apt/lists/*
COPY constraints.txt /opt/
RUN pip install -q uv && uv pip install -q --compile-bytecode -c /opt/constraints.txt \
    claude-agent-sdk click math-verify numpy openai-codex-cli-bin \
    platformdirs psutil pyseccomp rank-bm25 rapidfuzz rich scikit-learn
USER 65534

FROM sandbox AS dependencies
USER 0
COPY pyproject.toml /opt/project/
RUN uv pip install -q --compile-bytecode -c /opt/constraints.txt -r /opt/project/pyproject.toml \
    --extra math --extra hub --extra terminal --extra docker --extra compare

FROM dependencies AS runner
COPY . /opt/project
RUN uv pip install -q --no-deps /opt/project && rm -r /opt/project
USER 65534

FROM dependencies AS cpu
RUN uv pip install -q -c /opt/constraints.txt -r /opt/project/pyproject.toml --extra local
COPY . /opt/project
RUN uv pip install -q --no-deps /opt/project && rm -r /opt/project
USER 65534
