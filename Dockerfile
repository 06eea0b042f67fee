# Any base with glibc, Node 20.19 or later, and npm.
ARG BASE=node:22-slim

FROM ${BASE} AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc tsconfig.json ./
COPY scripts scripts
COPY src src
# All else is bundled. Only `serve` needs workerd.
RUN npm ci --ignore-scripts \
  && node scripts/build.js \
  && mkdir -p /image/app/node_modules/@cloudflare /image/usr/local/bin /data \
  && rm -r dist/page \
  && mv dist package.json /image/app \
  && mv node_modules/workerd /image/app/node_modules \
  && mv node_modules/@cloudflare/workerd-* /image/app/node_modules/@cloudflare \
  && ln -s /app/dist/cli.js /image/usr/local/bin/portledger \
  && rm -r /source/node_modules

FROM ${BASE}
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /data /data
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV HOME=/data
WORKDIR /data
ENTRYPOINT ["portledger"]
CMD ["--help"]
