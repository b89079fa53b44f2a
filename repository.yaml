# Makes this a repository of Home Assistant add-ons. config.yml describes its one add-on.
name: vfstream
