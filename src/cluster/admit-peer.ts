import type { Owner } from "../owner/owner.js";
import { answerCalls, type Send } from "../owner/remote-owner.js";
import type { Pipe } from "../owner/store.js";
import {
  framing,
  greeting,
  GREETING_TIMEOUT_MS,
  greetingIn,
  isProved,
  newNonce,
  prove,
  unframing,
} from "./peer-protocol.js";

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
