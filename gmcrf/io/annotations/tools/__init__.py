"""The files of annotation tools: their JSON exports, and brat's folders."""
