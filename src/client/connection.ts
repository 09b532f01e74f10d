import { Client, connectivityState, type ClientDuplexStream, type ClientUnaryCall } from "@grpc/grpc-js";
import { decode, encode } from "../api/codec.js";
import type { Answers, BatchOperation, Method } from "../api/operations.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { errorOf } from "./failures.js";
import type { Settings } from "./settings.js";
import { securityOf } from "./tls.js";

const CHANNEL_OPTIONS = {
  "grpc.enable_channelz": 0,
  "grpc.use_local_subchannel_pool": 1,
  // The bound is on requests. A reply full of errors, or of long keys with their series, can be larger.
  "grpc.max_receive_message_length": 16 * MAX_MESSAGE_BYTES,
  // A peer that has vanished sends no reset.
  "grpc.keepalive_time_ms": 3000,
  "grpc.keepalive_timeout_ms": 5000,
  // A retry policy in DNS could have a charge sent twice.
  "grpc.service_config_disable_resolution": 1,
  // `http_proxy` is set for the web, and should not be handed tokens and keys.
  "grpc.enable_http_proxy": 0,
};

/** A channel to one node. Once it has been lost it is replaced, not reconnected. */
export class Connection {
  private readonly client: Client;
  private readonly calls = new Set<ClientUnaryCall>();
  private isRetired = false;

  constructor(
    readonly address: string,
    private readonly settings: Settings,
  ) {
    const [credentials, options] = securityOf(address, settings.tls);
    this.client = new Client(`dns:${address}`, credentials, { ...CHANNEL_OPTIONS, ...options });
  }

  get isReady(): boolean {
    return this.client.getChannel().getConnectivityState(false) === connectivityState.READY;
  }

  /** Rejects with a WeirError. */
  call<In, Out>({ path, input, output }: Method<In, Out>, request: In, timeoutMs: number): Promise<Out> {
    return new Promise((resolve, reject) => {
      const call = this.client.makeUnaryRequest(
        path,
        (message: In) => encode(input, message),
        (bytes) => decode(output, bytes),
        request,
        this.settings.metadata,
        { deadline: Date.now() + Math.ceil(timeoutMs) },
        (error, response) => (error ? reject(errorOf(error, this.address)) : resolve(response!)),
      );
      this.track(call);
    });
  }

  /** The stream takes messages that are already encoded. */
  openStream({ streamPath, output }: BatchOperation): ClientDuplexStream<Buffer, Answers> {
    const stream = this.client.makeBidiStreamRequest(
      streamPath,
      (bytes: Buffer) => bytes,
      (bytes) => decode(output, bytes),
      this.settings.metadata,
    );
    this.track(stream);
    return stream;
  }

  /** Closes once the calls that have begun are over. Closing sooner would end them at the next ping. */
  retire(): void {
    this.isRetired = true;
    if (this.calls.size === 0) this.client.close();
  }

  close(): void {
    for (const call of this.calls) call.cancel();
    this.client.close();
  }

  private track(call: ClientUnaryCall): void {
    this.calls.add(call);
    call.on("status", () => {
      this.calls.delete(call);
      if (this.isRetired) this.retire();
    });
  }
}
