interface Handle {
  fd: number;
  setBlocking?(blocking: boolean): void;
}

/** Node has no public way to a server's descriptor, or to a stream's mode. */
export function handleOf(owner: object | undefined): Handle | undefined {
  return (owner as { _handle?: Handle } | undefined)?._handle;
}
