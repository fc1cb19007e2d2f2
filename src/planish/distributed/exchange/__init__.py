"""Moving data between ranks. Nothing here knows what is done with a mesh."""
