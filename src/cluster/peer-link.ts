// Both ends of a stream between two nodes: `PeerLink` dials, and `admitPeer` answers. Before any call is sent,
// each end proves that it knows the roster's secret, in four greetings:
//
//   1. The dialer sends a nonce.
//   2. The dialed node sends a nonce of its own, and its proof.
//   3. The dialer checks that proof, and sends its own.
//   4. The dialed node checks it, and sends an empty greeting to say that calls may begin.
import { messageOf } from "../core/errors.js";
import type { Owner } from "../owner/owner.js";
import { answerCalls, RemoteOwner, type Send } from "../owner/remote-owner.js";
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

export interface PeerOptions {
  readonly id: string;
  /** Unset until this node has read the roster. */
  readonly secret: string | undefined;
  readonly host: Owner;
  readonly onAdmitted: () => void;
}

/** The dialed end of a PeerLink. Calls on it are trusted as valid and authorized, so none runs before the proof. */
export function admitPeer({ id, secret, host, onAdmitted }: PeerOptions, outgoing: Pipe): Pipe {
  const close = (): void => {
    clearTimeout(timer);
    receive = () => undefined;
  };
  const refuse = (): void => {
    close();
    outgoing.close();
  };
  const timer = setTimeout(refuse, GREETING_TIMEOUT_MS).unref();

  let receive: Send = (first) => {
    if (secret === undefined) return refuse();
    const challenge = { secret, dialedId: id, dialerNonce: greetingIn(first).nonce, dialedNonce: newNonce() };
    outgoing.send(greeting({ nonce: challenge.dialedNonce, proof: prove("dialed", challenge) }));
    receive = (second) => {
      if (!isProved("dialer", challenge, greetingIn(second).proof)) return refuse();
      clearTimeout(timer);
      receive = unframing(
        answerCalls(
          host,
          framing((frame) => outgoing.send(frame)),
        ),
      );
      outgoing.send(greeting({}));
      onAdmitted();
    };
  };
  return {
    send(frame) {
      try {
        receive(frame);
      } catch {
        refuse();
      }
    },
    close,
  };
}
