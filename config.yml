# Describes the Home Assistant add-on to the Supervisor. It is here, and not in a folder, because the Supervisor builds
# the Dockerfile beside it and gives the build no file from further up. The daemon's example configs are in config/.
name: vfstream
version: 0.2.0
slug: vfstream
description: Tells Assist who spoke, and verifies voices at doors
arch: [aarch64, amd64]
services: ["mqtt:need"]
discovery: [wyoming]
ingress: true
panel_icon: mdi:account-voice
panel_admin: true
# To ask who the administrators are.
homeassistant_api: true
supervisor_api_tcp: true
watchdog: tcp://[HOST]:8099
timeout: 20
# A copy of the store is whole only while the daemon is stopped.
backup: cold
map:
  - type: app_config
options:
  speech_to_text: tcp://core-whisper:10300
  false_accept_rate: 0.01
  tag_transcript: false
  block_strangers: false
schema:
  speech_to_text: str
  false_accept_rate: float(0.0001,0.1)
  tag_transcript: bool
  block_strangers: bool
