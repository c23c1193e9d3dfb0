# Build from the top of the repository: docker build --file deploy/Dockerfile --tag qhat .
# The full image has a C compiler, and the same Debian as the slim one.
FROM python:3.12 AS build
COPY pyproject.toml README.md /source/
COPY deploy/compile.py /source/deploy/
COPY docs/runbook.md /source/docs/
COPY core /source/core
COPY streamer /source/streamer
RUN python -m venv /opt/qhat && /opt/qhat/bin/pip install --no-cache-dir "/source[confluent,msk,registry]"

FROM python:3.12-slim
COPY --from=build /opt/qhat /opt/qhat
RUN useradd --uid 10001 qhat && install --directory --owner qhat /var/lib/qhat
USER 10001
WORKDIR /var/lib/qhat
ENV PATH=/opt/qhat/bin:$PATH QHAT_METRICS=[::]:9464 QHAT_STATE_DIR=/var/lib/qhat
EXPOSE 9464
ENTRYPOINT ["qhat"]
CMD ["run"]
