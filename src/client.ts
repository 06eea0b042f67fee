export * from "./client/client";
export { type Lease, type LeaseOptions, RefusedError } from "./client/lease";
export type * from "./client/manifests";
export {
  ApiError,
  type CallOptions,
  type ClientOptions,
  isGone,
  NoAnswerError,
} from "./client/transport";
export type { WatchOptions } from "./client/watch";
export type * from "./core/values";
export type * from "./protocol/schemas";
