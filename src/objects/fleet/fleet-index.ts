import { DurableObject } from "cloudflare:workers";
import { type Env, readsOf } from "../env";
import { type Answer, answer, type Invocation, invoke } from "../rpc";
import { IndexShard } from "./index-shard";
import { NodeTable } from "./node-table";

export class FleetIndex extends DurableObject<Env> {
  #shard: IndexShard | undefined;

  call(invocation: Invocation): Promise<Answer<unknown>> {
    return answer(() => {
      this.#shard ??= new IndexShard(new NodeTable(this.ctx.storage), (node) =>
        readsOf(this.env, { node, role: "admin" }),
      );
      return invoke(this.#shard, invocation);
    });
  }
}
