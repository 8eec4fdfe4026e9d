# From the root of the checkout: docker build -f deploy/Dockerfile -t process-triage:1.1.0 .
# Any base will do that has `python` 3.11 or later, with pip: --build-arg BASE=IMAGE
ARG BASE=python:3.12-slim
FROM $BASE AS build
WORKDIR /checkout
COPY pyproject.toml README.md ./
COPY deploy/man deploy/man
COPY src src
RUN python -m venv --without-pip /opt/pt && python -m pip --python /opt/pt/bin/python install --no-cache-dir .

FROM $BASE
COPY --from=build /opt/pt /opt/pt
ENV PATH=/opt/pt/bin:$PATH PT_DATA_DIR=/var/lib/process_triage
ENTRYPOINT ["pt"]
CMD ["watch"]
