// The browser's microphone, as WAV chunks at its own rate. The daemon resamples.

const MAX_UNSENT_BYTES = 1 << 20;
const ADVICE = {
  NotAllowedError: "The browser may not use the microphone. Allow it for this site.",
  NotFoundError: "This device has no microphone. Plug one in.",
  NotReadableError: "The microphone cannot be opened. Close other programs that use it.",
};

export class Microphone {
  // The socket that gets the audio; while it is null, audio is thrown away.
  socket = null;
  onlevel = () => {};
  onended = () => {};
  #closings = 0;
  #opening = null;

  constructor() {
    // Some browsers hold audio back until the first touch or key.
    for (const gesture of ["pointerup", "keydown"]) addEventListener(gesture, () => this.context?.resume());
  }

  get running() {
    const track = this.stream?.getAudioTracks()[0];
    return this.context?.state === "running" && !track.muted;
  }

  // However often it is called, there is one stream, so that `close` leaves none running.
  async open() {
    if (!this.stream) this.#opening ??= this.#open().finally(() => (this.#opening = null));
    await this.#opening;
  }

  async #open() {
    if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to https pages and to localhost.");
    // These filters are made for calls. They change a voice, and differently on each device.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    const closings = this.#closings;
    try {
      this.stream = await navigator.mediaDevices.getUserMedia({ audio });
      // It may have been closed while the browser asked for permission.
      if (closings !== this.#closings) return this.close();
      await this.#capture(this.stream);
    } catch (cause) {
      this.close();
      throw new Error(ADVICE[cause.name] ?? cause.message, { cause });
    }
  }

  close() {
    this.#closings++;
    this.stream?.getTracks().forEach((track) => track.stop());
    this.context?.close();
    this.stream = this.context = this.socket = null;
  }

  async #capture(stream) {
    stream.getAudioTracks()[0].onended = () => {
      this.close();
      this.onended();
    };
    // The default buffer is so short that a busy tablet drops audio.
    const context = (this.context = new AudioContext({ latencyHint: 0.08 }));
    await context.audioWorklet.addModule("static/capture.js");
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data }) => this.#send(data, context.sampleRate);
    context.createMediaStreamSource(stream).connect(capture).connect(context.destination);
  }

  #send(samples, rate) {
    const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
    this.onlevel(10 * Math.log10(power));
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    // Audio that arrives late could answer the wrong prompt, so a stalled connection is given up.
    if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.abandon();
    else this.socket.send(wav(samples, rate));
  }
}

function wav(samples, rate) {
  const bytes = new Uint8Array(44 + 2 * samples.length);
  const view = new DataView(bytes.buffer);
  for (const [at, tag] of [[0, "RIFF"], [8, "WAVEfmt "], [36, "data"]]) bytes.set(new TextEncoder().encode(tag), at);
  for (const [at, size] of [[4, bytes.length - 8], [16, 16], [24, rate], [28, 2 * rate], [40, 2 * samples.length]]) {
    view.setUint32(at, size, true);
  }
  // PCM, one channel, 2 bytes a frame, 16 bits a sample.
  for (const [at, value] of [[20, 1], [22, 1], [32, 2], [34, 16]]) view.setUint16(at, value, true);
  samples.forEach((sample, i) => view.setInt16(44 + 2 * i, Math.round(32767 * Math.max(-1, Math.min(1, sample))), true));
  return bytes;
}
