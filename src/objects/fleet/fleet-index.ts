import { DurableObject } from "cloudflare:workers";
import { withBudget } from "../../core/budget";
import { LIMITS } from "../../core/limits";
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
      const shard = this.#shard;
      return withBudget(() => invoke(shard, invocation), LIMITS.workStepsPerShard);
    });
  }
}
