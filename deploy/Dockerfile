# From the root of the checkout: docker build -f deploy/Dockerfile -t process-triage:1.0.0 .
# Any base will do whose `python` is 3.11 or later: --build-arg BASE=IMAGE
ARG BASE=python:3.12-slim
FROM $BASE AS build
WORKDIR /checkout
COPY pyproject.toml README.md ./
COPY src src
RUN python -m venv /opt/pt && /opt/pt/bin/pip install --no-cache-dir .

FROM $BASE
COPY --from=build /opt/pt /opt/pt
ENV PATH=/opt/pt/bin:$PATH PT_DATA_DIR=/var/lib/process_triage
ENTRYPOINT ["pt"]
CMD ["watch"]
