FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json ./
COPY generated generated
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package.json ./
COPY --from=build /app/generated/descriptors.binpb generated/
COPY --from=build /app/dist dist
COPY LICENSE ./
RUN chmod +x dist/src/cli/main.js \
  && ln -s /app/dist/src/cli/main.js /usr/local/bin/weir \
  && install -d -o 1000 -g 1000 /data

# The base image's "node" user, by number, so that Kubernetes can see that it is not root.
USER 1000:1000
# Beyond loopback, Weir starts only with WEIR_TOKEN_FILE, WEIR_TLS_CLIENT_CA or WEIR_ALLOW_UNAUTHENTICATED.
ENV WEIR_LISTEN=0.0.0.0:50051 WEIR_DATA_DIR=/data
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["weir", "health"]
ENTRYPOINT ["weir"]
CMD ["serve"]
