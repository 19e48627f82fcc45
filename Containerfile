# The operator's image, for `hostplane install --image`:
#
#   podman build --tag registry.example/hostplane:1 .        (or: docker build --file Containerfile ...)
#   podman push registry.example/hostplane:1
#
# It runs as user 65532 and works with a read-only root; helm needs a writable /tmp.
# `python -m tools.build_image` makes an equivalent image with no container engine. The tests run that one, not this.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN python -m venv /opt/hostplane \
 && /opt/hostplane/bin/pip install --no-cache-dir --constraint constraints.txt .
# The same helm that hostplane fetches on a laptop.
RUN HOSTPLANE_CACHE=/cache /opt/hostplane/bin/python -c \
    "import asyncio, shutil; from hostplane.programs import catalog; \
shutil.copy(asyncio.run(catalog.ensure(['helm']))['helm'].path, '/usr/local/bin/helm')"

FROM ${BASE}
# The base image ships no bytecode, and a read-only root could not keep any.
RUN python -m compileall -q -x '/(test|tests|lib2to3)/' /usr/local/lib \
 && groupadd --gid 65532 hostplane \
 && useradd --uid 65532 --gid 65532 --home-dir /tmp --no-create-home --no-log-init hostplane
COPY --from=build /usr/local/bin/helm /usr/local/bin/helm
COPY --from=build /opt/hostplane /opt/hostplane
ENV PATH=/opt/hostplane/bin:$PATH HOME=/tmp HOSTPLANE_PROGRAMS=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["hostplane"]
