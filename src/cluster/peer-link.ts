import { messageOf } from "../core/errors.js";
import { RemoteOwner, type Send } from "../owner/remote-owner.js";
import type { Pipe } from "../owner/store.js";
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

/** Opens a stream to a member. Its frames arrive in order until it ends. Neither listener is called at once. */
export type Dial = (member: Member, onFrame: Send, onEnd: (why: string) => void) => Pipe;

/** One stream to another node. Nothing but a nonce is sent until that node has proved who it is. */
export class PeerLink {
  /** Set while the link is up. */
  owner: RemoteOwner | undefined;
  /** Set once it is down, for good. */
  failure: string | undefined;
  private readonly pipe: Pipe;
  private readonly timer = setTimeout(() => this.close("it did not answer"), GREETING_TIMEOUT_MS);
  private receive: Send = (frame) => this.checkProof(frame);
  private readonly nonce = newNonce();

  constructor(
    private readonly member: Member,
    private readonly secret: string,
    dial: Dial,
    private readonly onChange: () => void,
  ) {
    const onFrame: Send = (frame) => {
      try {
        this.receive(frame);
      } catch (error) {
        this.close(messageOf(error));
      }
    };
    this.pipe = dial(member, onFrame, (why) => this.close(why));
    this.pipe.send(greeting({ nonce: this.nonce }));
  }

  close(why: string): void {
    if (this.failure !== undefined) return;
    this.failure = why;
    clearTimeout(this.timer);
    this.receive = () => undefined;
    this.owner?.lose("the link to the key's owner was lost");
    this.owner = undefined;
    this.pipe.close();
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
    this.pipe.send(greeting({ proof: prove("dialer", challenge) }));
    this.receive = () => this.open();
  }

  private open(): void {
    clearTimeout(this.timer);
    const owner = (this.owner = new RemoteOwner(framing((frame) => this.pipe.send(frame))));
    this.receive = unframing((message) => owner.receive(message));
    this.onChange();
  }
}
