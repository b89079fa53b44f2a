# A home with Home Assistant, where each door shows up as a device. See docs/home-assistant.md.
# The doors that unlock take a card first, and the voice confirms it: `vfstream grant` and `vfstream card add` set people up.
mqtt:
  host: homeassistant.local
  username: vfstream
  password_file: mqtt-password

home_assistant: true

doors:
  front:                       # an RTSP doorbell, which speaks through blueprints/media-player.yaml
    audio: {source: rtsp, url: "rtsp://doorbell.local/stream"}
    reader: {topic: readers/front}  # add the readers' and the lock's topics to the broker's ACL
    say: {preset: home-assistant, media_player: media_player.doorbell, accepted: "Welcome, $speaker", rejected: Sorry}
    unlock: {preset: nuki-hub, topic: locks/front, action: unlatch}

  porch:                       # a voice satellite, through blueprints/satellite.yaml; blueprints/unlock.yaml opens the lock
    audio: {source: wyoming, host: 0.0.0.0, port: 10311, allow_from: [192.0.2.10]}  # Home Assistant's address
    reader: {topic: readers/porch}
    say: {preset: assist, accepted: "Welcome, $speaker", rejected: Sorry}

  kitchen:                     # says who spoke each command, and opens nothing
    mode: assist
    audio: {source: wyoming, host: 0.0.0.0, port: 10310, allow_from: [192.0.2.10]}
    speech_to_text: tcp://homeassistant.local:10300
    allow: all
