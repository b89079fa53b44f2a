blueprint:
  name: vfstream, unlock on an accept
  description: >-
    Unlocks when a vfstream door accepts somebody, unless the accept has expired. Let the door ask for a card or a PIN
    as well, since a voice can be cloned. Home Assistant does not check signatures, so the broker's ACL must let only
    vfstream write the door's decisions.
  domain: automation
  input:
    door:
      name: Door
      description: Its name in vfstream's config.
      selector:
        text:
    lock:
      name: Lock
      selector:
        entity:
          filter: {domain: lock}
    lock_action:
      name: Action
      default: lock.unlock
      selector:
        select:
          options:
            - {label: Unlock, value: lock.unlock}
            - {label: Open the latch, value: lock.open}
    base_topic:
      name: Base topic
      default: vfstream
      selector:
        text:

# A queue could hold an accept until it has expired.
mode: parallel

trigger_variables:
  door: !input door
  base_topic: !input base_topic

triggers:
  - trigger: mqtt
    topic: "{{ base_topic }}/door/{{ door }}/decision"

conditions:
  # An accept holds for 5 s. One that expires much later shows that this clock is too far behind to tell.
  - condition: template
    value_template: >-
      {% set decision = trigger.payload_json | default({}) %}
      {{ decision.get('decision') == 'accept'
         and 0 < as_timestamp(decision.get('expires'), 0) - now().timestamp() < 10 }}

actions:
  - action: !input lock_action
    target:
      entity_id: !input lock
