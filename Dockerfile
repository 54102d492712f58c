# Temporal's native bridge needs glibc, so Alpine will not do.
ARG BASE=node:20-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE} AS helm
ARG TARGETARCH
ADD https://get.helm.sh/helm-v4.2.0-linux-${TARGETARCH}.tar.gz helm.tar.gz
RUN tar --extract --file helm.tar.gz --strip-components 1 --directory /usr/local/bin "linux-${TARGETARCH}/helm"

FROM ${BASE}
# The bridge trusts the system's certificate authorities, and a slim image has none.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=helm /usr/local/bin/helm /usr/local/bin/helm
COPY LICENSE package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/starter/main.js /usr/local/bin/theseus
ENV NODE_ENV=production
# By number, so that the kubelet can verify runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["theseus"]
CMD ["worker"]
