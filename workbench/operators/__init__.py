"""The bundled operators, each built on the public interface."""
