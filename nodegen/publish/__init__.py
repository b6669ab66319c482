"""Running the chapters and rendering them: what ``nodegen build`` and ``nodegen run`` do."""
