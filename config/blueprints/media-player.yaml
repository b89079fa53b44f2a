blueprint:
  name: vfstream, speak on a media player
  description: >-
    Speaks the prompts and results of every vfstream door that has `say: {preset: home-assistant}`, on the media player
    that the door names.
  domain: automation
  input:
    tts:
      name: Text-to-speech
      selector:
        entity:
          filter: {domain: tts}
    base_topic:
      name: Base topic
      default: vfstream
      selector:
        text:

mode: parallel

trigger_variables:
  base_topic: !input base_topic

triggers:
  - trigger: mqtt
    topic: "{{ base_topic }}/door/+/say"

conditions:
  - condition: template
    value_template: "{{ 'media_player_entity_id' in trigger.payload_json }}"

actions:
  - action: tts.speak
    target:
      entity_id: !input tts
    data:
      media_player_entity_id: "{{ trigger.payload_json.media_player_entity_id }}"
      message: "{{ trigger.payload_json.message }}"
      cache: false
