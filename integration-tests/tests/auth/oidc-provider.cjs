// Runs oidc-provider on loopback with its stock login and consent pages, prints its issuer, and ends with its input.
const http = require("node:http");
const { Provider } = require("oidc-provider");

const server = http.createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    scopes: ["offline_access", "read", "write"],
    clients: [
      {
        client_id: "robot",
        client_secret: "s3cret: 100% +odd",
        grant_types: ["client_credentials"],
        response_types: [],
        redirect_uris: [],
      },
    ],
    features: {
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_ctx, audience) => ({
          audience,
          scope: "read write",
          accessTokenFormat: "jwt",
          accessTokenTTL: Number(process.argv[2]),
        }),
      },
    },
  });
  server.on("request", provider.callback());
  console.log(`issuer ${issuer}`);
});
process.stdin.resume().on("end", () => process.exit());
