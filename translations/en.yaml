# The labels of the Home Assistant add-on's options.
configuration:
  speech_to_text:
    name: Speech-to-text
    description: >-
      The Wyoming server that transcribes the commands. The Whisper add-on is tcp://core-whisper:10300, and
      Speech-to-Phrase is tcp://core-speech-to-phrase:10300.
  false_accept_rate:
    name: False accept rate
    description: The share of strangers' commands that may get a name. A higher one names more of your own.
  tag_transcript:
    name: Put the name in the transcript
    description: For a language model as the conversation agent. Assist's own agent does not understand such a sentence.
  block_strangers:
    name: Ignore strangers
    description: Assist does nothing for a command without a name. That also stops many short commands of your own.
