# An ESP32 Rhasspy satellite as the microphone and loudspeaker, and a card reader that publishes plain numbers.
# The satellite must be in hotword mode `remote`, and a Hermes text-to-speech service must serve its site: see docs/devices.md.
mqtt: {host: 127.0.0.1, username: vfstream, password_file: mqtt-password}

doors:
  garage:
    audio: {source: hermes, site: garage}
    say: {preset: hermes, site: garage, seconds: 8}
    reader: {topic: readers/garage}  # the card makes the claim, and the voice confirms it
    unlock: {topic: locks/garage/set, payload: PULSE}  # add this topic to the broker's ACL
