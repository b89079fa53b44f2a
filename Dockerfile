# Home Assistant's Supervisor builds this file too, and sets BUILD_VERSION, which selects the add-on's stage.
ARG BUILD_VERSION

FROM debian:bookworm-slim AS installed

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libportaudio2 python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 8470 --user-group --groups audio --home-dir /data --no-create-home vfstream \
    && install --directory --mode 700 --owner vfstream --group vfstream /data

COPY pyproject.toml README.md LICENSE /src/
COPY config /src/config
COPY systemd /src/systemd
COPY vfstream /src/vfstream
RUN python3 -m venv /opt/vfstream \
    && /opt/vfstream/bin/pip install --no-cache-dir "/src[postgresql]" \
    && ln -s /opt/vfstream/bin/vfstream /usr/local/bin/vfstream

# The config, its secrets, the store and the model all live in the volume.
ENV HOME=/data
WORKDIR /data
ENTRYPOINT ["vfstream"]

# The Supervisor's volume and its options belong to root.
FROM installed AS image-addon
CMD ["addon"]

FROM installed AS image
USER vfstream
VOLUME /data
# Without it, a command such as `enroll` would use a store of its own, and not the daemon's.
ENV VFSTREAM_CONFIG=/data/config.yaml
# The daemon touches the file every 5 s while its engine, broker and store work.
HEALTHCHECK --interval=15s --start-period=60s CMD find /tmp/healthy -newermt "30 seconds ago" | grep -q .
CMD ["run", "--health-file", "/tmp/healthy"]

FROM image${BUILD_VERSION:+-addon}
