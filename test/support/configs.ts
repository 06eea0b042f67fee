export const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

export const configMap = (name, data, more) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name },
  data,
  ...more,
});

export const secret = (name, stringData, more) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name },
  stringData,
  ...more,
});

export const fromSecret = (variable, name, key, more) => ({
  name: variable,
  valueFrom: { secretKeyRef: { name, key, ...more } },
});

/** For `pod`: one volume, mounted at /in. */
export const mounting = (volume, mount) => ({
  spec: { volumes: [{ name: "in", ...volume }] },
  container: { volumeMounts: [{ name: "in", mountPath: "/in", ...mount }] },
});
