import { Client, connectivityState, type ClientDuplexStream, type ClientUnaryCall } from "@grpc/grpc-js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { decode, encode } from "../wire/codec.js";
import { errorOf } from "./failures.js";
import type { Method } from "./methods.js";
import type { Settings } from "./settings.js";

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
  private readonly unanswered = new Set<ClientUnaryCall>();

  constructor(
    readonly address: string,
    private readonly settings: Settings,
  ) {
    const { credentials, serverName } = settings;
    this.client = new Client(`dns:${address}`, credentials, {
      ...CHANNEL_OPTIONS,
      ...(serverName !== undefined && { "grpc.ssl_target_name_override": serverName }),
    });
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
        (error, response) => {
          this.unanswered.delete(call);
          if (error) reject(errorOf(error, this.address));
          else resolve(response!);
        },
      );
      this.unanswered.add(call);
    });
  }

  /** The stream takes messages that are already encoded. */
  openStream<Out>({ path, output }: Method<unknown, Out>): ClientDuplexStream<Buffer, Out> {
    return this.client.makeBidiStreamRequest(
      path,
      (bytes: Buffer) => bytes,
      (bytes) => decode(output, bytes),
      this.settings.metadata,
    );
  }

  /** Calls that have begun go on. */
  retire(): void {
    this.client.close();
  }

  close(): void {
    for (const call of this.unanswered) call.cancel();
    this.retire();
  }
}
