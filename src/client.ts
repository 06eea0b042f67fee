export * from "./client/client";
export { ApiError, isGone, NoAnswerError } from "./client/errors";
export { type Lease, type LeaseOptions, RefusedError } from "./client/lease";
export type * from "./client/manifests";
export type * from "./client/refs";
export type { CallOptions, ClientOptions } from "./client/transport";
export type { WatchOptions } from "./client/watch";
export type * from "./core/values";
export type * from "./protocol/schemas";
