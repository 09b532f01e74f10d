import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { Frame, type Greeting } from "../../generated/weir/peer/v1/peer.js";
import { decode, encode } from "../api/codec.js";
import type { Send } from "../owner/remote-owner.js";

export const PEER_VERSION = 2;
export const GREETING_TIMEOUT_MS = 5000;
const MAX_GREETING_BYTES = 1024;
const PART_BYTES = 1024 * 1024;
const EMPTY = Buffer.alloc(0);

/** What one opening of a stream is proved against. A proof is no use on another stream, or to another node. */
export interface Challenge {
  readonly secret: string;
  readonly dialedId: string;
  readonly dialerNonce: Buffer;
  readonly dialedNonce: Buffer;
}

type Role = "dialer" | "dialed";

export function newNonce(): Buffer {
  return randomBytes(16);
}

export function prove(role: Role, { secret, dialedId, dialerNonce, dialedNonce }: Challenge): Buffer {
  const claim = [role, dialedId, dialerNonce.toString("hex"), dialedNonce.toString("hex")].join(" ");
  return createHmac("sha256", secret).update(claim).digest();
}

export function isProved(role: Role, challenge: Challenge, proof: Buffer): boolean {
  const right = prove(role, challenge);
  return proof.length === right.length && timingSafeEqual(proof, right);
}

export function greeting({ nonce = EMPTY, proof = EMPTY }: Partial<Greeting>): Buffer {
  return encode(Frame, { greeting: { version: PEER_VERSION, nonce, proof }, part: EMPTY, continued: false });
}

export function greetingIn(frame: Buffer): Greeting {
  const greeting = frame.length <= MAX_GREETING_BYTES && decode(Frame, frame).greeting;
  if (!greeting) throw new Error("it sent no greeting");
  return greeting;
}

/** Sends a message of any size as frames. */
export function framing(sendFrame: Send): Send {
  return (message) => {
    for (let at = 0; at < message.length; at += PART_BYTES) {
      const part = message.subarray(at, at + PART_BYTES);
      sendFrame(encode(Frame, { part, continued: at + PART_BYTES < message.length }));
    }
  };
}

/** Takes frames, and passes on each message once it is whole. */
export function unframing(receive: Send): Send {
  const parts: Buffer[] = [];
  return (frame) => {
    const { part, continued } = decode(Frame, frame);
    if (continued) parts.push(part);
    else receive(parts.length === 0 ? part : Buffer.concat([...parts.splice(0), part]));
  };
}
