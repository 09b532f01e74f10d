import type { Logger } from "pino";
import type { Owner } from "../owner/owner.js";
import type { RemoteOwner } from "../owner/remote-owner.js";
import type { Pipe } from "../owner/store.js";
import { admitPeer, PeerLink, type Dial } from "./peer-link.js";
import { memberOf, servingMembers, shardsOf, type Member, type Roster } from "./roster.js";

const REDIAL_MS = 200;
/** Longer than a lease, so that a node that has died is gone before anybody writes that it cannot be reached. */
const UNREACHABLE_MS = 4000;

/** The failures since a link to a member was last up. */
interface Outage {
  /** Why the last dial failed. */
  readonly cause: string;
  readonly firstAtMs: number;
  readonly lastAtMs: number;
}

interface Peer {
  readonly link: PeerLink;
  readonly dialedAtMs: number;
  outage: Outage | undefined;
}

/** A link to every other member, and the way in for theirs. */
export class Peers {
  private readonly byId = new Map<string, Peer>();
  private secret: string | undefined;
  private hasBeenDialed = false;

  constructor(
    private readonly ownId: string,
    private readonly dial: Dial,
    private readonly logger: Logger,
    private readonly onChange: () => void,
  ) {}

  ownerOf(id: string): RemoteOwner | undefined {
    return this.byId.get(id)?.link.owner;
  }

  /** Why there is no link to a member. */
  failureOf(id: string): string {
    const peer = this.byId.get(id);
    return peer ? (peer.outage?.cause ?? "it has not answered yet") : "it is leaving";
  }

  /** The members to which every dial has failed for some time. */
  unreachable(): string[] {
    const isLong = ({ outage }: Peer): boolean =>
      !!outage && outage.lastAtMs - outage.firstAtMs >= UNREACHABLE_MS;
    return [...this.byId].flatMap(([id, peer]) => (isLong(peer) ? id : []));
  }

  /** A node takes no shard until it has reached the others and been reached: a wrong address would strand them. */
  obstacle(roster: Roster): string | undefined {
    const others = servingMembers(roster).filter(({ id }) => id !== this.ownId);
    const unreached = others.find(({ id }) => !this.ownerOf(id));
    if (unreached) return `cannot reach the node at ${unreached.address}: ${this.failureOf(unreached.id)}`;
    if (others.length === 0 || this.hasBeenDialed) return undefined;
    const own = memberOf(roster, this.ownId);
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
      const isDue =
        !old || (old.link.failure !== undefined && performance.now() >= old.dialedAtMs + REDIAL_MS);
      if (isDue) this.connect(member, roster.secret, old?.outage);
    }
  }

  keepOnly(ids: readonly string[]): void {
    for (const [id, { link }] of this.byId) {
      if (ids.includes(id)) continue;
      this.byId.delete(id);
      link.close("it has left");
    }
  }

  private connect(member: Member, secret: string, outage: Outage | undefined): void {
    const link = new PeerLink(member, secret, this.dial, () => {
      if (this.byId.get(member.id) === peer) this.noteChange(peer, member);
      this.onChange();
    });
    const peer: Peer = { link, dialedAtMs: performance.now(), outage };
    this.byId.set(member.id, peer);
  }

  private noteChange(peer: Peer, { address }: Member): void {
    const cause = peer.link.failure;
    if (cause === undefined) {
      peer.outage = undefined;
      return;
    }
    if (cause !== peer.outage?.cause) this.logger.warn({ peer: address, cause }, "cannot reach another node");
    const nowMs = performance.now();
    peer.outage = { cause, firstAtMs: peer.outage?.firstAtMs ?? nowMs, lastAtMs: nowMs };
  }
}
