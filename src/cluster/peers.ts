import type { Logger } from "pino";
import type { Owner } from "../owner/owner.js";
import type { RemoteOwner } from "../owner/remote-owner.js";
import type { Pipe } from "../owner/store.js";
import { admitPeer } from "./admit-peer.js";
import { PeerLink } from "./peer-link.js";
import { credentialsFor, type PeerTls } from "./peer-tls.js";
import { shardsOf, type Roster } from "./roster.js";

const REDIAL_MS = 200;

interface Peer {
  readonly link: PeerLink;
  readonly dialedAtMs: number;
  /** Why the link before this one ended. */
  readonly lastFailure: string | undefined;
}

/** A link to every other member, and the way in for theirs. */
export class Peers {
  private readonly byId = new Map<string, Peer>();
  private secret: string | undefined;
  private hasBeenDialed = false;

  constructor(
    private readonly ownId: string,
    private readonly tls: { readonly current: PeerTls } | undefined,
    private readonly logger: Logger,
    private readonly onChange: () => void,
  ) {}

  ownerOf(id: string): RemoteOwner | undefined {
    return this.byId.get(id)?.link.owner;
  }

  /** Why there is no link to a member. */
  failureOf(id: string): string {
    const peer = this.byId.get(id);
    return peer ? (peer.link.failure ?? peer.lastFailure ?? "it has not answered yet") : "it is leaving";
  }

  /** A node takes no shard until it has reached the others and been reached: a wrong address would strand them. */
  obstacle({ members }: Roster): string | undefined {
    const others = members.filter(({ id, state }) => id !== this.ownId && state === "active");
    const far = others.find(({ id }) => !this.ownerOf(id));
    if (far) return `cannot reach the node at ${far.address}: ${this.failureOf(far.id)}`;
    if (others.length === 0 || this.hasBeenDialed) return undefined;
    const own = members.find(({ id }) => id === this.ownId);
    return `no other node has reached this one at ${own?.address ?? "its address"}. Check --advertise, and the other nodes' logs`;
  }

  accept(outgoing: Pipe, host: Owner): Pipe {
    const onAdmitted = (): void => {
      this.hasBeenDialed = true;
      this.onChange();
    };
    return admitPeer({ id: this.ownId, secret: this.secret, host, onAdmitted }, outgoing);
  }

  follow(roster: Roster): void {
    this.secret = roster.secret;
    // A node that is leaving waits for its streams to end, so each is ended once it has nothing more to carry.
    const wanted = roster.members.filter(
      ({ id, state }) =>
        id !== this.ownId &&
        (state !== "leaving" || shardsOf(roster, id).length > 0 || this.ownerOf(id)?.isIdle === false),
    );
    this.keepOnly(wanted.map(({ id }) => id));

    for (const member of wanted) {
      const old = this.byId.get(member.id);
      const lastFailure = old?.link.failure;
      if (old && (lastFailure === undefined || performance.now() < old.dialedAtMs + REDIAL_MS)) continue;
      if (lastFailure !== old?.lastFailure) {
        this.logger.warn({ peer: member.address, cause: lastFailure }, "cannot reach another node");
      }
      const link = new PeerLink(
        member,
        roster.secret,
        credentialsFor(member, this.tls?.current),
        this.onChange,
      );
      this.byId.set(member.id, { link, dialedAtMs: performance.now(), lastFailure });
    }
  }

  keepOnly(ids: readonly string[]): void {
    for (const [id, { link }] of this.byId) {
      if (ids.includes(id)) continue;
      this.byId.delete(id);
      link.close("it has left");
    }
  }
}
