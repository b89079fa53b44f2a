# The recommended set-up: a card makes the claim, and the voice confirms it. Keep a key as a fallback.
# Relative paths start at this file's folder. `credential:NAME` reads one of systemd's credentials.
mqtt:
  host: broker.example.org
  username: vfstream
  password_file: mqtt-password
  tls: {ca_file: ca.crt}       # or `tls: true`, for a public authority
  protocol: 5

false_accept_rate: 0.001       # 0.1% of strangers' visits

doors:
  front:
    audio: {source: microphone, device: USB Audio}  # a part of a name from `vfstream devices`
    allow: [alice, bob]        # without `allow` and `cards`, the console gives people their doors and cards
    cards:                     # with cards or a reader, the door takes no claims by name
      04:A2:1B:7C: alice
      0012345678: bob
    # Store no users on the board, or it opens without the voice. Set its lock type to momentary: see docs/devices.md.
    reader: {preset: esp-rfid, topic: rfid/front}
    unlock: {preset: esp-rfid, topic: rfid/front, ip: 192.0.2.20}

metrics: {port: 9464}
