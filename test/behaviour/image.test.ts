import { describeWithDocker } from "../support/docker.js";
import { ROOT } from "../support/program.js";
import { behaviourSuite, POLICIES } from "./suite.js";

const PORT = 50051;
const TOKEN = "image-test-token-0123456789";

describeWithDocker("the Docker image", () => {
  behaviourSuite("in a container", async () => {
    const { GenericContainer, Wait } = await import("testcontainers");
    const image = await GenericContainer.fromDockerfile(ROOT).build();
    const container = await image
      .withCopyContentToContainer([{ content: TOKEN, target: "/etc/weir-token", mode: 0o444 }])
      .withCopyFilesToContainer([{ source: POLICIES, target: "/etc/weir-policies.yaml", mode: 0o444 }])
      .withEnvironment({
        WEIR_POLICIES: "/etc/weir-policies.yaml",
        WEIR_TOKEN_FILE: "/etc/weir-token",
        WEIR_ADMIN_TOKEN_FILE: "/etc/weir-token",
      })
      .withExposedPorts(PORT)
      .withWaitStrategy(Wait.forHealthCheck())
      .start();
    return {
      addresses: [`${container.getHost()}:${container.getMappedPort(PORT)}`],
      token: TOKEN,
      stop: () => container.stop(),
    };
  });
});
