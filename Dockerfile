FROM python:3.11-slim AS base

FROM base AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/livectr && /opt/livectr/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]"

FROM base
RUN useradd --uid 10001 livectr && install --directory --owner livectr /data /var/cache/livectr
COPY --from=build /opt/livectr /opt/livectr
# Numba reads compiled kernels only from a folder that it can also write to.
ENV PATH=/opt/livectr/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/livectr \
    LIVECTR_STORE=/data \
    LIVECTR_HOST=0.0.0.0
USER 10001
RUN ["python", "-m", "livectr_service.precompile"]
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=90s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', os.getenv('LIVECTR_PORT', 8000)); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["livectr"]
CMD ["run"]
