export type * from "../core/answers";
export * from "./client";
export { ApiError, type CallOptions, type ClientOptions, NoAnswerError } from "./transport";

export type { WatchOptions } from "./watch";
