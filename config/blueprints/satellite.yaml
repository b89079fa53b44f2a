blueprint:
  name: vfstream, a voice satellite at a door
  description: >-
    Speaks a vfstream door's prompts and results on an Assist satellite, and listens for the answers. The door needs
    `audio: {source: wyoming}` and `say: {preset: assist}`, and the satellite's assistant must use that door as its
    speech-to-text. A Wyoming satellite cannot be told to listen, so there the answer follows the wake word.
  domain: automation
  input:
    door:
      name: Door
      description: Its name in vfstream's config.
      selector:
        text:
    satellite:
      name: Satellite
      selector:
        entity:
          filter: {domain: assist_satellite}
    base_topic:
      name: Base topic
      default: vfstream
      selector:
        text:

# The door decides at the last digit, while the satellite is still listening.
mode: restart

trigger_variables:
  door: !input door
  base_topic: !input base_topic

triggers:
  - trigger: mqtt
    topic: "{{ base_topic }}/door/{{ door }}/say"

variables:
  satellite: !input satellite
  # A template would turn a text of bare digits into numbers.
  message: "{{ trigger.payload_json.message ~ ('!' if trigger.payload_json.message is match('[0-9, .]+$') else '') }}"

actions:
  # The feature 2 is to start a conversation.
  - if: "{{ trigger.payload_json.listen and state_attr(satellite, 'supported_features') | int(0) | bitwise_and(2) > 0 }}"
    then:
      - action: assist_satellite.ask_question
        data:
          entity_id: !input satellite
          question: "{{ message }}"
          preannounce: false
        response_variable: answer
    else:
      - action: assist_satellite.announce
        target:
          entity_id: !input satellite
        data:
          message: "{{ message }}"
          preannounce: false
