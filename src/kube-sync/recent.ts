const MOST = 20_000;

/** A map that forgets its oldest entries. */
export class Recent<Value> extends Map<string, Value> {
  override set(key: string, value: Value): this {
    this.delete(key);
    if (this.size >= MOST) this.delete(this.keys().next().value ?? "");
    return super.set(key, value);
  }
}
