export * from "./client/client";
export { ApiError, type CallOptions, type ClientOptions, NoAnswerError } from "./client/transport";
export type { WatchOptions } from "./client/watch";
export type * from "./core/values";
export type * from "./wire/schemas";
