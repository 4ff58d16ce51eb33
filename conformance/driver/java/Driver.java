final class Driver {}
