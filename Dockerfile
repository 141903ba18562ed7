FROM python:3.14-slim
WORKDIR /opt/duologue
COPY pyproject.toml README.md LICENSE source/
COPY src source/src
# For transcription, build with --build-arg EXTRAS=serve,transcribe
ARG EXTRAS=serve
RUN python -m venv venv && venv/bin/pip install --quiet --no-cache-dir "./source[$EXTRAS]" && rm -r source
ENV NUMBA_CACHE_DIR=/tmp/numba
USER 65534:65534
EXPOSE 8000
# It refuses to start without DUOLOGUE_API_KEY.
ENTRYPOINT ["venv/bin/duologue", "serve", "--host", "0.0.0.0"]
