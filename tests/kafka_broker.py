"""The `kafka` fixture: one real Apache Kafka broker on loopback, shared by the whole test run."""

import fcntl
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
import warnings
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

# On Python 3.11 and 3.12, kafka-python loads its schemas through a call that is deprecated there.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

VERSION = "4.4.0"
JARS = Path(__file__).parents[1] / ".cache" / f"kafka-{VERSION}"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>livectr</groupId><artifactId>test-broker</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""


def fetch_jars():
    JARS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as folder:
        Path(folder, "pom.xml").write_text(POM)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        maven = subprocess.run(["mvn", "-B", "-q", goal], cwd=folder, capture_output=True, text=True)
        if maven.returncode:
            pytest.skip(f"Maven could not download Apache Kafka {VERSION}: {maven.stdout[:500]}")
        # The rename keeps a download that was cut short from passing for a whole one.
        Path(folder, "target", "dependency").rename(JARS)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Broker:
    """`servers` takes anyone, `secure_servers` takes SASL over TLS, and `tls_servers` takes a client certificate.

    The one self-signed certificate in `cert_file` serves as the authority, the broker's and the client's.
    """

    username = "learner"
    password = "correct-horse"
    key_password = "battery-staple"

    def __init__(self, folder):
        self.folder = folder
        self.process = None
        self.ports = free_ports(4)
        self.servers, self.secure_servers, self.tls_servers, controller = (f"127.0.0.1:{port}" for port in self.ports)
        self.cert_file, self.key_file = folder / "cert.pem", folder / "key.pem"
        self._make_certificate()
        listeners = f"PLAINTEXT://{self.servers},SASL_SSL://{self.secure_servers},SSL://{self.tls_servers}"
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        )
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
            "advertised.listeners": listeners,
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 2**21,
            # A killed broker is let back in only once its session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": folder / "broker.p12",
            "ssl.keystore.password": self.key_password,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.cert_file,
        }
        (folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={self.username},password={self.password}]" for bits in (256, 512)]
        cluster = f"--cluster-id={uuid.uuid4().hex[:21]}A"
        if self._java("kafka.tools.StorageTool", "format", cluster, "--config=server.properties", *users).wait():
            raise RuntimeError(self._log())

    def start(self, *overrides):
        """Start the broker, with the data it had, unless it is running. An override is `setting=value`."""
        if self.process:
            return
        self.process = self._java("kafka.Kafka", "server.properties", *(f"--override={item}" for item in overrides))
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            if "Kafka Server started" in self._log():
                return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"Kafka did not start:\n{self._log()[-5000:]}")

    def stop(self):
        """Kill the broker, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.servers))

    def create_topic(self, partitions=1, name=None, **configs):
        """Create a topic, under a name of its own unless one is given, and return the name."""
        name = name or f"clicks-{uuid.uuid4().hex[:8]}"
        with self.admin() as admin:
            options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
            admin.create_topics({name: options}, wait_for_metadata=True)
        return name

    def produce(self, topic, values, partition=None, **options):
        """Write `values` durably. `options` go to the producer."""
        with closing(KafkaProducer(bootstrap_servers=self.servers, acks="all", **options)) as producer:
            # Kafka's clients refuse a record that has neither a value nor a key.
            sent = [
                producer.send(topic, value, b"" if value is None else None, partition=partition) for value in values
            ]
            for future in sent:
                future.get(timeout=60)

    def consume(self, topic):
        """Return every record that the topic holds now."""
        with closing(KafkaConsumer(bootstrap_servers=self.servers, auto_offset_reset="earliest")) as consumer:
            ends = consumer.end_offsets([TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)])
            consumer.assign(list(ends))
            records = []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += [record for batch in consumer.poll(100).values() for record in batch]
            return records

    def _make_certificate(self):
        secret = f"pass:{self.key_password}"
        for command in (
            f"req -x509 -newkey rsa:2048 -subj /CN=livectr -addext subjectAltName=IP:127.0.0.1 -passout {secret}"
            " -addext keyUsage=digitalSignature,keyEncipherment,keyCertSign -keyout key.pem -out cert.pem",
            f"pkcs12 -export -in cert.pem -inkey key.pem -passin {secret} -passout {secret} -out broker.p12",
        ):
            subprocess.run(["openssl", *command.split()], cwd=self.folder, check=True, capture_output=True)

    def _java(self, *arguments):
        # The quick compiler and the serial collector start faster on few cores.
        java = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]
        with (self.folder / "broker.log").open("w") as log:
            return subprocess.Popen([*java, *arguments], cwd=self.folder, stdout=log, stderr=log)

    def _log(self):
        return (self.folder / "broker.log").read_text()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    for program in ("java", "openssl") if JARS.exists() else ("java", "openssl", "mvn"):
        if not shutil.which(program):
            pytest.skip(f"Tests on Apache Kafka need `{program}`, which is not installed")
    JARS.parent.mkdir(exist_ok=True)
    with (JARS.parent / "kafka.lock").open("w") as lock:  # Tests run in several processes.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.exists():
            fetch_jars()
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()
