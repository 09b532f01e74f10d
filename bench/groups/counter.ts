import {
  GetHitsBatchRequest,
  GetHitsRequest,
  HitBatchRequest,
  HitRequest,
} from "../../generated/weir/v1/hit_counter.js";
import { firstNumber, grpc, sumOfItems } from "../generator/grpc.js";
import { inTurn, SPARE_ID, STANDARD, type Rule } from "../generator/load.js";
import { exactly } from "../generator/model.js";
import { BY_1000, BY_128, UNARY, type Protocol, type Shape } from "../generator/protocol.js";
import { Session } from "../generator/session.js";
import { blankKey } from "../generator/template.js";
import { BATCHED_EXTENT, compare, PROBE_ID, rateOf, UNARY_EXTENT } from "../measure.js";
import type { Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import type { Contender } from "../systems/contender.js";
import { startWeir, weir } from "../systems/weir.js";

const SERVICE = "/weir.v1.HitCounterService";

const hitOf = (rule: Rule): HitRequest => HitRequest.fromPartial({ key: blankKey(rule) });

function hitMany(method: "HitBatch" | "HitStream", shape: Shape): Protocol {
  return grpc(shape, {
    path: `${SERVICE}/${method}`,
    isStream: method === "HitStream",
    encode: (rule) =>
      HitBatchRequest.encode({ requests: Array<HitRequest>(shape.items).fill(hitOf(rule)) }).finish(),
    score: sumOfItems(shape.items, firstNumber),
  });
}

/** A key's hits are answered 1, 2, 3 and so on. */
function hitter(name: string, protocol: Protocol): Contender {
  return { ...weir(name, protocol), model: exactly((count) => (count * (count + 1)) / 2) };
}

const STREAM = hitter("HitStream, 128 a message", hitMany("HitStream", BY_128));
const BATCH = hitter("HitBatch of 1,000", hitMany("HitBatch", BY_1000));
const HIT = hitter(
  "Hit",
  grpc(UNARY, {
    path: `${SERVICE}/Hit`,
    encode: (rule) => HitRequest.encode(hitOf(rule)).finish(),
    score: firstNumber,
  }),
);

/** Every key that it reads has one hit, those for warming up and probing too. */
const GET_HITS: Contender = {
  name: "GetHits",
  needs: [],
  isNode: true,
  async start() {
    const server = await startWeir();
    const session = await Session.open(BATCH.protocol, server.ports, STANDARD);
    await session.run(inTurn(STANDARD.keys).idAt, { decisions: STANDARD.keys });
    await session.run((index) => SPARE_ID + index, { decisions: PROBE_ID + 1 - SPARE_ID });
    return server;
  },
  protocol: grpc(UNARY, {
    path: `${SERVICE}/GetHits`,
    encode: (rule) => GetHitsRequest.encode(GetHitsRequest.fromPartial({ key: blankKey(rule) })).finish(),
    score: firstNumber,
  }),
  model: exactly((count) => count),
};

const GET_HITS_BATCH: Contender = {
  ...GET_HITS,
  name: "GetHitsBatch of 1,000",
  protocol: grpc(BY_1000, {
    path: `${SERVICE}/GetHitsBatch`,
    encode(rule) {
      const requests = Array.from({ length: BY_1000.items }, () => ({ key: blankKey(rule) }));
      return GetHitsBatchRequest.encode(GetHitsBatchRequest.fromPartial({ requests })).finish();
    },
    score: sumOfItems(BY_1000.items, firstNumber),
  }),
};

export const counter: Group = {
  name: "counter",
  async run() {
    const rates = new Map([
      ...(await compare([STREAM, BATCH, GET_HITS_BATCH], BATCHED_EXTENT)),
      ...(await compare([HIT, GET_HITS], UNARY_EXTENT)),
    ]);
    return { blocks: [rateTable(rates, "Hit", rateOf(rates, HIT))], targets: [] };
  },
};
