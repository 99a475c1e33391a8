ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ARG EXTRAS=notify
COPY pyproject.toml README.md /source/
COPY scheduler /source/scheduler
RUN python3 -m venv /opt/lifecycle \
    && /opt/lifecycle/bin/pip install --no-cache-dir "/source[${EXTRAS}]" \
    && /opt/lifecycle/bin/pip uninstall -y pip setuptools

FROM ${BASE}
COPY --from=build /opt/lifecycle /opt/lifecycle
ENV PATH=/opt/lifecycle/bin:$PATH LIFECYCLE_CONFIG=/etc/lifecycle/policies.yaml
RUN useradd --uid 10001 --user-group --no-create-home lifecycle
USER 10001:10001
ENTRYPOINT ["lifecycle"]
CMD ["serve"]
