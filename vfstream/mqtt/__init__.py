"""The MQTT client, the messages, Home Assistant discovery, and the presets for devices."""
