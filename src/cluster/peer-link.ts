import { Client, type ChannelCredentials, type ClientDuplexStream, type StatusObject } from "@grpc/grpc-js";
import { PeerServiceService } from "../../generated/weir/peer/v1/peer.js";
import { messageOf } from "../core/errors.js";
import { RemoteOwner, type Send } from "../owner/remote-owner.js";
import {
  framing,
  greeting,
  GREETING_TIMEOUT_MS,
  greetingIn,
  isProved,
  newNonce,
  PEER_VERSION,
  prove,
  unframing,
} from "./peer-protocol.js";
import type { Member } from "./roster.js";

const CHANNEL_OPTIONS = {
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.keepalive_time_ms": 2000,
  "grpc.keepalive_timeout_ms": 5000,
  // The certificate is checked against the roster's, not by name, and TLS allows no IP address here.
  "grpc.ssl_target_name_override": "weir",
};

/** One stream to another node. Nothing but a nonce is sent until that node has proved who it is. */
export class PeerLink {
  /** Set while the link is up. */
  owner: RemoteOwner | undefined;
  /** Set once it is down, for good. */
  failure: string | undefined;
  private readonly client: Client;
  private readonly call: ClientDuplexStream<Buffer, Buffer>;
  private readonly timer = setTimeout(() => this.close("it did not answer"), GREETING_TIMEOUT_MS);
  private receive: Send = (frame) => this.checkProof(frame);
  private readonly nonce = newNonce();

  constructor(
    private readonly member: Member,
    private readonly secret: string,
    credentials: ChannelCredentials,
    private readonly onChange: () => void,
  ) {
    const asIs = (bytes: Buffer): Buffer => bytes;
    this.client = new Client(`dns:${member.address}`, credentials, CHANNEL_OPTIONS);
    this.call = this.client.makeBidiStreamRequest(PeerServiceService.forward.path, asIs, asIs);
    this.call.on("data", (frame: Buffer) => {
      try {
        this.receive(frame);
      } catch (error) {
        this.close(messageOf(error));
      }
    });
    this.call.on("error", () => undefined); // The status follows.
    // Answers that came just before the status have yet to be passed on.
    this.call.on("status", ({ details }: StatusObject) => setImmediate(() => this.close(details)));
    this.call.write(greeting({ nonce: this.nonce }));
  }

  close(why: string): void {
    if (this.failure !== undefined) return;
    this.failure = why;
    clearTimeout(this.timer);
    this.receive = () => undefined;
    this.owner?.lose("the link to the key's owner was lost");
    this.owner = undefined;
    this.call.cancel();
    this.client.close();
    this.onChange();
  }

  private checkProof(frame: Buffer): void {
    const { version, nonce, proof } = greetingIn(frame);
    if (version !== PEER_VERSION) {
      throw new Error(`its peer protocol is version ${version}, not ${PEER_VERSION}`);
    }
    const challenge = {
      secret: this.secret,
      dialedId: this.member.id,
      dialerNonce: this.nonce,
      dialedNonce: nonce,
    };
    if (!isProved("dialed", challenge, proof)) throw new Error("something else is at that address");
    this.call.write(greeting({ proof: prove("dialer", challenge) }));
    this.receive = () => this.open();
  }

  private open(): void {
    clearTimeout(this.timer);
    const owner = (this.owner = new RemoteOwner(framing((frame) => this.call.write(frame))));
    this.receive = unframing((message) => owner.receive(message));
    this.onChange();
  }
}
