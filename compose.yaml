# docker compose run --rm vfstream init
# docker compose run --rm vfstream model fetch
# docker compose up --detach
services:
  vfstream:
    build: .
    restart: unless-stopped
    init: true
    # The console and a broker on this machine are then on its own loopback address.
    network_mode: host
    # The daemon names itself after the host, and finds the visits that a crash cut off under that name.
    hostname: vfstream
    environment:
      TZ: ${TZ:-UTC}  # for people's hours
    volumes:
      - data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s
    # For a sound card:
    # devices: [/dev/snd]

volumes:
  data:
